// The roles of burstd and of `burstd image` in the machines' resource group, and the gallery for their image.

param location string
param principalId string
param roleId string
param builderId string
param builderRoleId string
param makeGallery bool
param imagePlan object?
param packageProxy string

resource operating 'Microsoft.Authorization/roleAssignments@2022-04-01' = {
  name: guid(resourceGroup().id, roleId, principalId)
  properties: {
    roleDefinitionId: roleId
    principalId: principalId
    principalType: 'ServicePrincipal'
  }
}

resource building 'Microsoft.Authorization/roleAssignments@2022-04-01' = if (!empty(builderId)) {
  name: guid(resourceGroup().id, builderRoleId, builderId)
  properties: {
    roleDefinitionId: builderRoleId
    principalId: builderId
  }
}

resource gallery 'Microsoft.Compute/galleries@2023-07-03' = if (makeGallery) {
  name: 'azburst'
  location: location
  // `burstd image` reads this. It is not a tag, which burstd's role could change.
  properties: { description: 'packageProxy=${contains(packageProxy, '@') ? 'withheld' : packageProxy}' }

  resource node 'images' = if (makeGallery) {
    name: 'node'
    location: location
    properties: {
      identifier: { publisher: 'site', offer: 'azburst', sku: 'node' }
      osType: 'Linux'
      osState: 'Generalized'
      hyperVGeneration: 'V2'
      architecture: 'x64'
      purchasePlan: imagePlan
      features: [
        // It lets each queue choose trusted launch or not. A version must then come from a managed image, not from a VM.
        { name: 'SecurityType', value: 'TrustedLaunchSupported' }
        { name: 'IsAcceleratedNetworkSupported', value: 'True' }
        { name: 'DiskControllerTypes', value: 'SCSI, NVMe' }
      ]
    }
  }
}

output image string = makeGallery ? gallery::node.id : ''
